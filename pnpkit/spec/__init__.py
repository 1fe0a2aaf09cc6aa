"""The spec as a document: parsing, models and schema. Nothing here imports torch."""
