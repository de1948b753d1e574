task: {kind: sentences}
method: {kind: likelihood}
