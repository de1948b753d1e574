task: {kind: puzzle}
method: {kind: classical, solver: paikin-tal}
