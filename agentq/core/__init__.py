"""What every layer uses: the codec, budgets, limits, signals, telemetry and logs."""
