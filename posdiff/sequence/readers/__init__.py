"""Users' files of texts and stories."""

from typing import Literal

Layout = Literal["lines", "paragraphs", "tabs", "csv", "tsv", "json", "jsonl", "parquet"]
