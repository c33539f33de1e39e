"""The two protocols that chat front ends speak, AG-UI and the AI SDK's, over threads and their events."""
