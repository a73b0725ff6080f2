"""What was written against release 0.1.0 (commit 004ac0f) keeps working, and what it stored still opens.

project/ holds a user's files, and stored/ what the release made of them. Stored hashes cover the text of
both, so edit neither. record.py made stored/, and says how to run these tests on the release itself.

The tests use only the public interface, so that they run on any version.
"""
