# Teaches `ready` from documents: its layout network, and prose for its reader. See docs/ready.md.
recipe: table
preset: cpu
options: {init_from: ready}
sources:
  documents: {path: ../data/documents}
  tables:
    - {path: ../data/pubtables1m}
    - {path: ../data/fintabnet}
runtime: {devices: 1, precision: 32}
steps:
  structure: {train: {max_steps: 0}}
  vocab: {max_characters: 1}  # so that other scripts stay marked as unreadable
  cell:
    max_cells: 130000
    drawn: 70000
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
    train: {max_steps: 2600, batch_size: 96, lr: 7.0e-4, weight_decay: 0.1, validate_every: 650, val_batches: 40}
  detector: {train: {max_steps: 0}}
  layout:
    drawn: 8000
    max_tables: 5000
    train: {max_steps: 17000, lr: 3.0e-3, validate_every: 1700}
