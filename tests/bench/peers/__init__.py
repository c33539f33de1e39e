"""The agent loop on other engines. Their modules run in an environment of their own."""
