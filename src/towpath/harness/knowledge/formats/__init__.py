"""One reader for each kind of file. Parsers are imported only when a file needs them."""
