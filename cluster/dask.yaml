# Dask settings for the scheduler and the workers: copy this file to /etc/dask or ~/.config/dask on each
# machine. The other files in this folder load it themselves.
#
# They follow from what faceindex's tasks are like. Each takes 0.1 to 30 s, releases the GIL, runs BLAS
# on one thread, and can be run twice.
distributed:
  scheduler:
    # A task fails once this many workers have died holding it (3). On machines that get pre-empted,
    # an innocent task can reach that.
    allowed-failures: 10
    # The event loop stays live while a task runs, so a silent worker is a dead one (5 minutes).
    worker-ttl: 2 minutes
    # The guess for a kind of task not yet timed (500ms). Too low a guess makes moving its input look
    # dearer than waiting, and piles the first tasks on few workers.
    unknown-task-duration: 3s
    # Fail a job that has had no workers for this long, where Dask would wait for ever. It is
    # generous, since a batch queue may be slow to replace them.
    no-workers-timeout: 1 hour

  worker:
    # Sampling Python stacks every 10 ms says little about time spent inside native kernels.
    profile:
      enabled: false
    memory:
      # Partial sums and codes barely compress.
      spill-compression: false

  nanny:
    # Dask supplies the parallelism, a task to a thread, so libraries must not start pools of their own.
    # Dask itself sets the variables for OpenBLAS, MKL and OpenMP.
    pre-spawn-environ:
      OPENCV_FOR_THREADS_NUM: 1
      NUMBA_NUM_THREADS: 1
      VECLIB_MAXIMUM_THREADS: 1
      # With Dask's own limit, glibc asks the system anew for every temporary array (65536).
      MALLOC_TRIM_THRESHOLD_: 134217728
      MALLOC_MMAP_THRESHOLD_: 33554432

  comm:
    # Ride out a dropped connection when fetching results (0).
    retry:
      count: 3
    # Many workers starting at once make many TLS handshakes (30s).
    timeouts:
      connect: 60s

  admin:
    # Importing and compiling kernels can hold the GIL for seconds, once: no cause for a warning (3s).
    tick:
      limit: 15s
