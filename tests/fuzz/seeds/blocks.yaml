---
header:
  profile-version: 1
  binary-name:     'inputs/three-way-split/bin'
  binary-build-id: a533bb5a2447e9ad7095907b709ab4ddac1fb620
  profile-flags:   [ lbr ]
  profile-origin:  branch profile reader
  profile-events:  ''
  dfs-order:       false
  hash-func:       xxh3
functions:
  - name:            main
    fid:             10
    hash:            0xCBF21EB66AD80BB8
    exec:            1
    nblocks:         4
    blocks:
      - bid:             0
        insns:           9
        hash:            0xDD00012F4EC10000
        exec:            1
        succ:            [ { bid: 2, cnt: 0 }, { bid: 1, cnt: 0 } ]
...
