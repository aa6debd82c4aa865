package routing

// fit learns y = coef·x by least squares that forget old samples. Where the samples say little, a coefficient stays
// near its prior.
type fit struct {
	coef [3]float64
	xx   [3][3]float64
	xy   [3]float64
}

// fitMemory is about how many samples a fit remembers.
const fitMemory = 500

func (f *fit) predict(x [3]float64) float64 { return f.coef[0]*x[0] + f.coef[1]*x[1] + f.coef[2]*x[2] }

// add takes a sample. Each prior counts as one sample whose only feature has the given size.
func (f *fit) add(x [3]float64, y, weight float64, prior, size [3]float64) {
	const keep = 1 - 1.0/fitMemory
	for i := range x {
		f.xy[i] = keep*f.xy[i] + weight*x[i]*y
		for j := range x {
			f.xx[i][j] = keep*f.xx[i][j] + weight*x[i]*x[j]
		}
	}
	// A few sweeps of coordinate descent from the last answer are enough, and keep every coefficient positive.
	for range 4 {
		for i := range x {
			ridge := size[i] * size[i]
			rest := f.xy[i] + ridge*prior[i] - f.predict(f.xx[i]) + f.xx[i][i]*f.coef[i]
			f.coef[i] = max(rest/(f.xx[i][i]+ridge), 0)
		}
	}
}

// pace is how much longer than predicted one endpoint takes.
type pace struct {
	took, predicted, samples float64
	// factor starts at 1. It leaves 1 only for a clear difference, so that gateways agree about endpoints that are alike.
	factor float64
}

func (p *pace) add(took, predicted float64) {
	const keep, doubt, alike = 0.99, 5, 1.1
	p.took, p.predicted, p.samples = keep*p.took+took, keep*p.predicted+predicted, keep*p.samples+1
	if p.predicted <= 0 {
		return
	}
	p.factor = min((p.samples*p.took/p.predicted+doubt)/(p.samples+doubt), 20)
	if p.factor < alike && p.factor > 1/alike {
		p.factor = 1
	}
}
