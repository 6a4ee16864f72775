"""Moving data: exports, and imports of them and of other programs' files."""
