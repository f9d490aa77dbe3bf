# Nexmark's query 2: the bids for some auctions.
name: nexmark-q2
params: {data: ../data/nexmark}

spouts:
  bids:
    use: file
    with:
      path: "${data}/bids-*.csv"
      format: csv
      fields: {auction: int, price: int}
    parallelism: 2

bolts:
  select:
    use: ../../examples/rust/nexmark-q2
    parallelism: 2
    inputs: {bids: shuffle}
  results:
    parallelism: 2
    inputs: {select: shuffle}
    use: stdout
    with: {format: csv, columns: [auction, price]}
