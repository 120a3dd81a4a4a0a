"""An ensemble of networks that forgets exactly."""
