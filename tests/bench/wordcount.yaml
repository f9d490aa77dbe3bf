name: bench
params: {input: ../../specs/data/genesis.txt, epoch: 1s}
epoch: ${epoch}
workers: 2

spouts:
  lines:
    use: file
    with: {path: "${input}"}

bolts:
  split:
    use: ../../examples/rust/split
    parallelism: 2
    inputs: {lines: shuffle}
  count:
    use: ../../examples/rust/count
    parallelism: 2
    inputs: {split: {fields: [word]}}
  tally:
    use: ./tally
    parallelism: 2
    tick: 50ms
    inputs: {count: local-or-shuffle}
  report:
    use: stdout
    with: {format: jsonl}
    inputs: {tally: global}
