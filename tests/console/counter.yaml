application: counter
sources:
  counted:
    columns: {n: int}
views:
  numbers: SELECT n FROM counted
