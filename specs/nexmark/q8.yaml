# Nexmark's query 8: who opened an auction in the same ten seconds in which they joined.
name: nexmark-q8
params: {data: ../data/nexmark}

spouts:
  persons:
    use: file
    with:
      path: "${data}/persons-*.csv"
      format: csv
      fields: {id: int, name: string, at: time-ms}
    parallelism: 2
    time: {field: at, lag: 4s}
  auctions:
    use: file
    with:
      path: "${data}/auctions-*.csv"
      format: csv
      fields: {seller: int, at: time-ms}
    parallelism: 2
    time: {field: at, lag: 4s}

bolts:
  joiners:
    use: window
    with: {size: 10s, late: drop}
    parallelism: 2
    inputs: {persons: {fields: [id, name]}}
  sellers:
    use: window
    with: {size: 10s, late: drop}
    parallelism: 2
    inputs: {auctions: {fields: [seller]}}
  both:
    use: join
    with: {kind: inner, within: 1ms}
    parallelism: 2
    inputs:
      joiners: {fields: [id, start]}
      sellers: {fields: [seller, start]}
  results:
    parallelism: 2
    inputs: {both: shuffle}
    use: stdout
    with: {format: csv, columns: [id, name, start]}
