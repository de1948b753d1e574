task: {kind: puzzle}
method: {kind: classical, solver: pomeranz}
