"""Results as data: effort, events, statistics and camera health. It writes nothing."""
