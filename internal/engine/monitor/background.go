package monitor

// maxIdle bounds the goroutines that wait for more background work. They are kept
// because a new one must first grow its stack, which costs as much as a small call.
const maxIdle = 8

// Go runs a loop on a goroutine that Join waits for. The loop starts without the
// mutex, and must end with Life.
func (m *Monitor) Go(loop func()) { m.workers.Go(loop) }

// Background runs work on a goroutine that Join waits for. The work runs with the
// mutex held, so it starts only once the caller has let go. After Stop it is dropped.
func (m *Monitor) Background(work func()) {
	if m.Stopped() {
		return
	}
	select {
	case m.handoff <- work:
	default:
		m.workers.Go(func() { m.keepWorking(work) })
	}
}

func (m *Monitor) keepWorking(work func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for work != nil {
		if work(); m.idle == maxIdle {
			return
		}
		m.idle++
		m.Unlocked(func() {
			select {
			case work = <-m.handoff:
			case <-m.life.Done():
				work = nil
			}
		})
		m.idle--
	}
}
