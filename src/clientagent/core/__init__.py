"""The agent, on any host: settings, sessions, the tool loop and one exchange with retries."""
