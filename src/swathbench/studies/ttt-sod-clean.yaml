# TTT-SOD paper: joint training alone (none) and with test-time training (ttt), on clean test sets.
name: ttt-sod-clean
datasets: [orssd, eorssd, orsi-4199]
models: [ttt-sod]
adapters: [ttt]
seeds: 3
report: {layout: comparison, published: true}
