"""What runs inside an exported package, with the modules of the library that it imports."""
