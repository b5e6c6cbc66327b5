// Command topologies reads topology files with upstream SCION's own loader, and prints a line of JSON for each:
// why the loader refused it, or what it understood.
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/scionproto/scion/private/topology"
)

type file struct {
	Path    string   `json:"path"`
	Refused string   `json:"refused,omitempty"`
	IsdAs   string   `json:"isd_as,omitempty"`
	Routers []router `json:"routers"`
}

type router struct {
	ID         string `json:"id"`
	Internal   string `json:"internal"`
	Interfaces []link `json:"interfaces"`
}

// The loader keeps Local and Remote as text, and leaves it to the router to make sense of them.
type link struct {
	Interface uint16 `json:"interface"`
	Neighbour string `json:"neighbour"`
	LinkTo    string `json:"link_to"`
	Local     string `json:"local"`
	Remote    string `json:"remote"`
}

func read(path string) file {
	result := file{Path: path, Routers: []router{}}
	loaded, err := topology.RWTopologyFromJSONFile(path)
	if err != nil {
		result.Refused = err.Error()
		return result
	}
	result.IsdAs = loaded.IA.String()
	for id, info := range loaded.BR {
		links := []link{}
		for number, it := range info.IFs {
			links = append(links, link{uint16(number), it.IA.String(), it.LinkType.String(), it.Local, it.Remote})
		}
		result.Routers = append(result.Routers, router{id, info.InternalAddr.String(), links})
	}
	return result
}

func main() {
	for _, path := range os.Args[1:] {
		if err := json.NewEncoder(os.Stdout).Encode(read(path)); err != nil {
			log.Fatal(err)
		}
	}
}
