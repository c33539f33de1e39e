"""The agent behind `agentq demo`, which surveys a source tree."""
