# Prints an alert when a device has sent nothing for two minutes. The end of the input silences them all, unless `--set follow=true`.
name: silent-devices
params: {input: data/readings.csv, follow: false}

spouts:
  readings:
    use: file
    with:
      path: "${input}"
      follow: ${follow}
      format: csv
      fields: {at: time, device: string}
    time: {field: at, lag: 30s, idle: 10s}

bolts:
  silence:
    use: ../examples/rust/silence
    with: {seconds: 120}
    parallelism: 2
    inputs: {readings: {fields: [device]}}
  show:
    use: stdout
    inputs: {silence: global}
