"""The adapter behind `ChatModel`, on the direct model API of Pydantic AI."""
