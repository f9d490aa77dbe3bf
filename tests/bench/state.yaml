name: state
params: {input: words.csv}
epoch: 250ms

spouts:
  words:
    use: file
    with: {path: "${input}", format: csv, fields: {word: string}, follow: true}

bolts:
  count:
    use: ../../examples/rust/count
    parallelism: 2
    inputs: {words: {fields: [word]}}
  tally:
    use: ./tally
    tick: 20ms
    inputs: {count: global}
  report:
    use: stdout
    with: {format: jsonl}
    inputs: {tally: global}
