"""What makes listed problems a contest: rules, boards, standings, judging again, and the export."""
