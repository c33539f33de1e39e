"""The adapter for the Messages API. Importing the SDK is slow, so only workers import these modules."""
