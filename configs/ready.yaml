# The model that ships as `ready`. docs/ready.md says which data and fonts it needs.
recipe: table
preset: cpu
sources:
  tables:
    - {path: ../data/pubtables1m}
    - {path: ../data/fintabnet}
    - {synthetic: 4000}
  pages:
    - {path: ../data/pages}
    - {synthetic: 2000}
runtime: {devices: 1, precision: 32}
steps:
  beit:
    encoder: &encoder {width: 32, depth: 2, hidden: 48, coarse_width: 64}
    train: {max_steps: 1000}
  structure:
    encoder: *encoder
    hidden: 96
    depth: 5
    train: {max_steps: 7000, batch_size: 8, lr: 2.5e-3, weight_decay: 0.1, validate_every: 3500, val_batches: 40}
  cell:
    width: 160
    depth: 6
    max_cells: 500000
    drawn: 200000
    fonts:
      - LiberationSans-*
      - LiberationSerif-*
      - LiberationMono-*
      - NimbusSans-*.otf
      - NimbusSansNarrow-*.otf
      - NimbusRoman-*.otf
      - NimbusMonoPS-*.otf
      - C059-*.otf
      - P052-*.otf
      - URWBookman-*.otf
      - URWGothic-*.otf
      - Carlito-*
      - Caladea-*
      - DejaVuSans[C.-]*
      - DejaVuSerif*
      - OpenSans-*
      - NotoSans-*
      - NotoSerif-*
      - Inter-[BIMRS]*
      - Lato-[BIMRS]*
      - Roboto*-[BIMR]*
      - Cabin-*
      - Cantarell-[BR]*
      - CharisSIL-*
      - EBGaramond*-Regular.otf
      - LinLibertine_R*
      - PT[FS]*
      - cmun[rs][ms].ttf
      - JetBrainsMono-[BIMR]*
      - Inconsolata.otf
      - FreeS*
      - wqy-microhei.ttc
      - NotoSansThai-*
      - NotoSansDevanagari-*
      - NotoNaskhArabic-*
    train: {max_steps: 13000, batch_size: 128, lr: 2.5e-3, weight_decay: 0.1, val_batches: 60}
  detector:
    train: {max_steps: 3000, validate_every: 500}
