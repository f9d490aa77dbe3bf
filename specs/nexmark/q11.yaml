# Nexmark's query 11: how many bids each bidder makes in a session.
name: nexmark-q11
params: {data: ../data/nexmark}

spouts:
  bids:
    use: file
    with:
      path: "${data}/bids-*.csv"
      format: csv
      fields: {bidder: int, at: time-ms}
    parallelism: 2
    time: {field: at, lag: 4s}

bolts:
  sessions:
    use: window
    with: {gap: 10s, aggregate: {bids: count}, late: drop}
    parallelism: 2
    inputs: {bids: {fields: [bidder]}}
  results:
    parallelism: 2
    inputs: {sessions: shuffle}
    use: stdout
    with: {format: csv, columns: [bidder, bids, start, end]}
