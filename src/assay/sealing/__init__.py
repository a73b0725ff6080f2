"""Solutions that ship as a binary, to be the bar to beat without showing their source."""
