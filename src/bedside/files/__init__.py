"""Reading and writing files: tables as people save them, private output, downloads."""
