"""A model as the judge of open-ended responses, and the audit of that judge."""
