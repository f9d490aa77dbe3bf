name: live
params: {keys: 1000000, rate: 1e12}
workers: 2

spouts:
  words:
    use: ../guests/words
    rate: ${rate}
    with: {keys: "${keys}"}

bolts:
  count:
    use: ../../examples/rust/count
    parallelism: 2
    inputs: {words: {fields: [word]}}
  gaps:
    use: ./gaps
    inputs: {count: global}
  report:
    use: stdout
    with: {format: jsonl}
    inputs: {gaps: global}
