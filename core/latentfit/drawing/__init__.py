"""The toolkit for figures. Only `colours` and `rendering` load without matplotlib."""
