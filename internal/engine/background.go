package engine

// maxResting bounds the goroutines that wait for more background work. A new one
// must first grow its stack, which costs as much as the work of a small call.
const maxResting = 8

// background runs work on a goroutine that Close waits for. It holds the mutex.
func (e *Engine) background(work func()) {
	if e.life.Err() != nil {
		return
	}
	select {
	case e.handed <- work:
	default:
		e.workers.Go(func() { e.keepWorking(work) })
	}
}

func (e *Engine) keepWorking(work func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for work != nil {
		if work(); e.resting == maxResting {
			return
		}
		e.resting++
		e.unlocked(func() {
			select {
			case work = <-e.handed:
			case <-e.life.Done():
				work = nil
			}
		})
		e.resting--
	}
}
