name: histowarp
display_name: histowarp
contributions:
  commands:
    - id: histowarp.read
      title: Open a histowarp run
      python_name: histowarp.viewer.opening:reader_for
    - id: histowarp.panel
      title: Correct a histowarp run
      python_name: histowarp.viewer.panel:Panel
  readers:
    - command: histowarp.read
      filename_patterns: ["*result.json"]
      accepts_directories: true
  widgets:
    - command: histowarp.panel
      display_name: Correct a run
