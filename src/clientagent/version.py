"""The package's version. It is here, since a page has no installed metadata to ask."""

VERSION = "0.1.0"
