"""From sentences and captioned images to vectors."""
