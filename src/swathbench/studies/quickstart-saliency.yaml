# A light TTT-SOD on ORSSD, and four test-time methods under the three corruptions.
name: quickstart-saliency
datasets: [orssd]
models: [ttt-sod-lite]
adapters: [bn-stats, running-stats, tent, ttt]
corruptions:
  - {name: gaussian-noise, severity: 3}
  - {name: gaussian-blur, severity: 3}
  - {name: contrast, severity: 3}
seeds: 1
