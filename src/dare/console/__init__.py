"""The browser console: a loopback server and its static page."""
