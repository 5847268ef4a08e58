"""Find animals, people and vehicles in camera-trap pictures, with a memory for each camera."""

import logging

from camtrap.environment import configure_libraries

configure_libraries()

# As a library, camtrap prints no warnings unless the application configures logging.
logging.getLogger(__name__).addHandler(logging.NullHandler())

__version__ = "0.4.0"
