"""From what a user brings to pieces, and back. The solver never sees a window or a tilt.

`picture` reads one image: `cutting` (by `detect` and `gutters`) finds a tidy grid, and `lattice` any other, after
`tilt` has rectified a photograph. `tiles` reads a folder or a zip. Either may hold a shredder's `strips`.

Both give a `Scrambled`, which `readings` solves, with `mirrors`, `lighting` and `surroundings` where it needs them.
`continuity` tells a picture that was whole all along.
"""
