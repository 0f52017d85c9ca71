# Dask's settings for a cluster that runs cosegd. Point DASK_CONFIG at this file.
distributed:
  comm:
    require-encryption: true
  dashboard:
    # The dashboard has no login, so it is reached on loopback or through a tunnel.
    link: "http://127.0.0.1:{port}/status"
  scheduler:
    # The job retries a task that lost its worker, and isolates it when it does.
    allowed-failures: 0
  worker:
    profile:
      enabled: false
  nanny:
    pre-spawn-environ:
      # Dask's 64 KB makes glibc return and fault in again the memory of every temporary array.
      MALLOC_TRIM_THRESHOLD_: 134217728
      MALLOC_MMAP_THRESHOLD_: 16777216
