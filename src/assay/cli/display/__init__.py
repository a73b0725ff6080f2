"""Results for people. A candidate's text is shown as text: never as markup or as terminal controls."""
