load_from:
  - python_module:
      module_name: trainwright.definitions
      location_name: trainwright
