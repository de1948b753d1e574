"""From positions or scores to slots."""
