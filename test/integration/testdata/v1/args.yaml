# Chart values that set every plugin argument of version 1.
args:
  zone: {weight: 21, nodeLabels: [rack], standInNodes: 2}
  pool: {weight: 11, nodeLabels: [example.com/pool]}
  node: {weight: 1}
  tenant: {weight: 8, podLabels: [team]}
  workloadLabels: [app]
  evenZones: true
  narrowing: false
  deletionCost: false
