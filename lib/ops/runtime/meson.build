# Ops whose sizes or branches depend on data.
