# Counts the words from a WASM spout, and prints the leaders each second. Try --set lines=1000000000 and Ctrl-C.
name: sentences
workers: 2
params: {lines: 3000, rate: 1000}

spouts:
  sentences:
    use: ../examples/rust/sentences
    with: {lines: "${lines}"}
    rate: ${rate}

bolts:
  split:
    use: ../examples/rust/split
    inputs: {sentences: shuffle}
  count:
    use: ../examples/rust/count
    inputs: {split: {fields: [word]}}
  top:
    use: ../examples/rust/top
    with: {size: 3}
    tick: 1s
    inputs: {count: global}
  show:
    use: stdout
    inputs: {top: global}
