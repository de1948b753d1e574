"""Orders a document's pages by what a reader would use: `numbers`, `flow` across the break, and usual `parts`."""
