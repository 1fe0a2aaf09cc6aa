"""Results as files: figures, JSON, HTML, JUnit XML and Markdown."""
